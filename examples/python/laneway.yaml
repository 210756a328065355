# The queue for client.py, which says how to run both.
workers:
  greet:
    feature_category: examples
    url: http://127.0.0.1:7481/greet
    secret_env: GREET_SECRET
    retry_delay: 2s
