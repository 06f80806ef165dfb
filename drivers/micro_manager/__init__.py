"""Any Micro-Manager hardware, through pymmcore-plus in a helper process."""
