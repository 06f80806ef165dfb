"""Virtual H&E: fluorescence shown in the colours of haematoxylin and eosin."""
