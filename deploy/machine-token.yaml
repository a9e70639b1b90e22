# A bootstrap token that never expires and only lets a machine ask. See docs/machine-identity.md.
# Replace the two placeholders by the halves of what `kubeadm token generate` prints. Until then, the
# API server refuses the Secret.
# deploy/render writes this file from deploy/chart.
apiVersion: v1
kind: Secret
metadata:
  name: bootstrap-token-TOKEN_ID
  namespace: kube-system
type: bootstrap.kubernetes.io/token
stringData:
  description: Lets enrolled machines ask for their client certificates.
  token-id: "TOKEN_ID"
  token-secret: "TOKEN_SECRET"
  usage-bootstrap-authentication: "true"
  usage-bootstrap-signing: "true" # `mooring join` checks the signature on cluster-info.
  auth-extra-groups: system:bootstrappers:mooring:machines
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mooring-approver-machines
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-bootstrapper"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:bootstrappers:mooring:machines"}
