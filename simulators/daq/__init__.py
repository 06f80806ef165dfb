"""An NI-DAQmx board behind NI's gRPC device protocol."""
