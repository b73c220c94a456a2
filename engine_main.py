"""QGIS starts this as a script, so that the engine beside it is the one imported."""

if __name__ == "__main__":
    import sys

    from dbf_plugin.worker import main

    main(*sys.argv[1:])
