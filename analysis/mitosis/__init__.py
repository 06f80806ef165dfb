"""Finding mitotic figures in colour and multispectral images of H&E sections."""
