"""Training the RGB fault classifier: pictures → backbone features → selection → a stack of learners → one ONNX file."""
