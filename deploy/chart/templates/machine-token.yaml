{{- with .Values.machines.token }}
{{- if not (regexMatch "^([a-z0-9]{6}\\.[a-z0-9]{16}|TOKEN_ID\\.TOKEN_SECRET)$" .) }}
{{- fail "machines.token must be what `kubeadm token generate` prints" }}
{{- end }}
{{- $halves := splitList "." . }}
apiVersion: v1
kind: Secret
metadata:
  name: bootstrap-token-{{ first $halves }}
  namespace: kube-system
type: bootstrap.kubernetes.io/token
stringData:
  description: Lets enrolled machines ask for their client certificates.
  token-id: {{ first $halves | quote }}
  token-secret: {{ last $halves | quote }}
  usage-bootstrap-authentication: "true"
  usage-bootstrap-signing: "true" # `mooring join` checks the signature on cluster-info.
  auth-extra-groups: system:bootstrappers:mooring:machines
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $.Release.Name }}-machines
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-bootstrapper"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:bootstrappers:mooring:machines"}
{{- end }}
