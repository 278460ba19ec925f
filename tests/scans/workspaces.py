"""cvi42's workspaces, as its public parsers describe them."""

import numpy as np

_SPACES = " ".join(
    f'xmlns:{name}="http://www.circlecvi.com/cvi42/Workspace/{name}/"' for name in ("Hash", "List", "Point", "Size")
)


def _item(key, *content):
    return f'<Hash:item Hash:key="{key}">{"".join(map(str, content))}</Hash:item>\n'


def _points(key, points):
    return _item(key, *(f"<List:item><Point:x>{x}</Point:x><Point:y>{y}</Point:y></List:item>" for x, y in points))


def _contour(name, points, subpixels, size):
    points = np.rint(np.multiply(points, subpixels)).astype(int)
    size = _item("ImageSize", "<Size:width>{}</Size:width><Size:height>{}</Size:height>".format(*size))
    decoy = _points("PointsBeforeRotation", points[:5] + 9)
    return _item(name, decoy, _points("Points", points), size, _item("SubpixelResolution", subpixels))


def workspace(path, *studies, size, subpixels=4):
    """A study maps each image's UID to its contours, by name, as (column, row) in pixels."""
    listed = ""
    for study in studies:
        states = (
            _item(uid, _item("Contours", *(_contour(*own, subpixels, size) for own in contours.items())))
            for uid, contours in study.items()
        )
        listed += f"<List:item>{_item('ImageStates', *states)}{_item('StudyUid', '1.2.3')}</List:item>"
    content = _item("OwnerUserName", "Dr Hidden") + _item("StudyMapStates", listed)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'<?xml version="1.0"?>\n<!DOCTYPE Workspace>\n<Workspace {_SPACES}>{content}</Workspace>')
    return path


def sunnybrook_contours(folder):
    """The experts' contours of one cine, by the number of their image's file."""
    names, found = {"icontour": "saendocardialContour", "ocontour": "saepicardialContour"}, {}
    for path in sorted(folder.with_name(f"{folder.name}-contours").rglob("IM-*.txt")):
        _, _, number, kind, _ = path.name.split("-")
        if kind in names:
            found.setdefault(int(number), {})[names[kind]] = np.loadtxt(path)
    return found
