"""Parts that compiled code is made of. Nothing here knows of models, River or feature names."""
