#!/bin/sh
# Enqueues a top_words job for each page of the manual. The server's variables lead to its own queue.
set -eu
printf '{"file": "%s"}\n' ../docs/*.md | "$LANEWAY_BIN" enqueue top_words -
