# Each node, with the addresses that its serving certificate may name.
worker-1: [10.99.1.2, worker-1]
worker-2:
  - 10.0.0.6
  - "fd00:0:0::6"
  - Worker-2.Example.com
