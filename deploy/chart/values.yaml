# Where you have put //:image.
image: localhost/mooring:0.2.0
replicas: 2

# Serving CSRs. docs/approver.md describes the modes.
serving:
  # inventory, prefixes, nodeStatus, or none to leave serving CSRs alone.
  mode: inventory
  # For inventory: the file's text, as from --set-file.
  inventory: |
    # One line for each node:
    # node-1: [10.0.0.5, node-1.example.com]
  # For prefixes: CIDR ranges, and an optional pattern for DNS names.
  ipPrefixes: []
  regex: ""

# Client CSRs. docs/machine-identity.md describes these. Either of the first two turns them on.
machines:
  # The lines that `mooring enroll` prints, as from --set-file.
  list: ""
  # A factory's CA certificates, in PEM.
  ca: ""
  # Creates this standing bootstrap token. `kubeadm token generate` prints one.
  token: ""

# Further flags of `mooring approve`, such as --reserved-sans.
extraArgs: []
