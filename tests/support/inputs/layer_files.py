"""Files of several layers, and one table in several CSV dialects."""

import pyproj

from tests.support.inputs.plot_tables import COVER, X, Y
from tools.files import UTM

TO_DEGREES = pyproj.Transformer.from_crs(UTM, 4326, always_xy=True)


def format_table(delimiter=",", decimal_mark=".", prefix="", newline="\n"):
    """Return the plots' x, y and cover as CSV text, with `prefix` before the header."""
    rows = [("x", "y", "cover"), *zip(X, Y, COVER, strict=True)]
    lines = [delimiter.join(str(value).replace(".", decimal_mark) for value in row) for row in rows]
    return (prefix + "\n".join(lines) + "\n").replace("\n", newline)


TABLE_FORMS = {
    "sep_line": format_table(";", ",", "sep=;\n", "\r\n"),
    "title": format_table(",", ".", "Survey\n\n"),
    "title_with_other_delimiter": format_table(";", ",", "Plots, dry season, 2021\n;;\n"),
    "title_that_names_coordinates": format_table("\t", ".", "Columns: id, x, y, cover\n"),
    "title_with_same_columns": format_table(",", ".", '"North" block,x,y\n'),
    "byte_order_mark": format_table("|", ",", "\ufeff", "\r"),
    "repeated_header": format_table() + "x,y,cover\n,,\n",
}


def write_kml(path, folders):
    """Write a KML file and return `path`.

    `folders` maps each KML folder's name to its placemarks, as (name, WKT in UTM).
    """

    from osgeo import ogr

    def format_placemark(name, wkt):
        with ogr.ExceptionMgr():
            shape = ogr.CreateGeometryFromWkt(wkt)
            vertices = shape.GetGeometryRef(0) if shape.GetGeometryCount() else shape
            for index, point in enumerate(vertices.GetPoints()):
                vertices.SetPoint_2D(index, *TO_DEGREES.transform(*point))
            return f"<Placemark><name>{name}</name>{shape.ExportToKML()}</Placemark>"

    body = ""
    for name, placemarks in folders.items():
        content = "".join(format_placemark(*placemark) for placemark in placemarks)
        body += f"<Folder><name>{name}</name>{content}</Folder>"
    path.write_text(
        f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{body}</Document></kml>'
    )
    return path


def append_sheet(path, name, text):
    """Add the CSV `text` to the spreadsheet `path`, as the sheet `name`."""
    from osgeo import gdal

    csv_path = path.with_name(f"{name}.csv")
    csv_path.write_text(text)
    with gdal.ExceptionMgr():
        mode = "update" if path.exists() else None
        gdal.VectorTranslate(str(path), str(csv_path), accessMode=mode, layerName=name).Close()
