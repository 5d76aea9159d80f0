"""The datapath, from beats to packets. No stage stalls; each can ask the framer to pause."""
