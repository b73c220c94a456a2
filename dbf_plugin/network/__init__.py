"""The DBF-YOLO network in torch. The attribute names of its modules are stored weight keys."""
