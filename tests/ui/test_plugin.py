from qgis.utils import iface


def test_raster_menu_has_detect_action():
    menus = [action.menu() for action in iface.rasterMenu().actions() if action.menu()]
    assert "Detect targets" in [action.text() for menu in menus for action in menu.actions()]
