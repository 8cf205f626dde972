"""Host code that streams: batching, evaluation, video and drawing."""
