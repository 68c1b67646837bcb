#error the host device cannot run barriers (cooperative groups)
