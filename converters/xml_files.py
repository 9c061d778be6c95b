"""Reading and writing XML, for VOC and CVAT."""

from xml.etree.ElementTree import Element, indent, tostring

from defusedxml import DefusedXmlException, ElementTree

from mdata.converters.reading import LabelError, read_text
from mdata.converters.writing import DECIMALS_PX


def read_xml(file: str, encoding: str) -> Element:
    """With its tags in lower case and without their namespace."""
    try:
        root: Element = ElementTree.fromstring(read_text(file, encoding).lstrip())
    except ElementTree.ParseError as error:
        raise LabelError(f"the XML is broken or cut off: {error}", error.position[0]) from error
    except DefusedXmlException as error:
        raise LabelError("the XML declares entities, which a label file must not have") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def number_in(text: str | None, name: str, default: float | None = None) -> float:
    """`name` is what a message calls the element or attribute."""
    if not (text := (text or "").strip()):
        if default is None:
            raise LabelError(f"{name} is missing")
        return default
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = float("nan")
    if not abs(number) < 1e9:
        raise LabelError(f"{name} is {text[:40]!r}, not a number that can be used")
    return number


def pixels_text(pixels: float) -> str:
    return f"{round(pixels, DECIMALS_PX):.10g}"


def xml_bytes(root: Element) -> bytes:
    indent(root)
    return tostring(root, encoding="utf-8") + b"\n"
