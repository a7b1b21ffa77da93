"""The plant's register: surveys, lasting ids, history and names. Frames in, frames out, and no SQL."""
