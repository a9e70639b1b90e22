{{- $name := quote .Release.Name }}
{{- $serving := ne .Values.serving.mode "none" }}
{{- $clients := or .Values.machines.list .Values.machines.ca }}
{{- if not (or $serving $clients) }}
{{- fail "there is nothing to judge: set serving.mode, machines.list or machines.ca" }}
{{- end }}
{{- if and (ne .Values.serving.mode "prefixes") (or .Values.serving.ipPrefixes .Values.serving.regex) }}
{{- fail "serving.ipPrefixes and serving.regex need serving.mode=prefixes" }}
{{- end }}
{{- if and (ne .Values.serving.mode "inventory") (regexMatch "(?m)^\\s*[^#\\s]" .Values.serving.inventory) }}
{{- fail "serving.inventory needs serving.mode=inventory" }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [get, list, watch] # get is for `mooring explain`.
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/approval]
    verbs: [update]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames:
      {{- if $serving }}
      - kubernetes.io/kubelet-serving
      {{- end }}
      {{- if $clients }}
      - kubernetes.io/kube-apiserver-client-kubelet
      {{- end }}
    verbs: [approve]
  {{- if $serving }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  {{- end }}
  {{- if $clients }}
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
# The kubernetes Service is in the default namespace, and so are Events about CSRs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: default
rules:
  {{- if $serving }}
  - apiGroups: [""]
    resources: [services]
    resourceNames: [kubernetes]
    verbs: [list, watch]
  {{- end }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
data:
  {{- if eq .Values.serving.mode "inventory" }}
  {{- toYaml (dict "inventory.yaml" .Values.serving.inventory) | nindent 2 }}
  {{- end }}
  {{- with .Values.machines.list }}
  {{- toYaml (dict "machines.yaml" .) | nindent 2 }}
  {{- end }}
  {{- with .Values.machines.ca }}
  {{- toYaml (dict "machine-ca.crt" .) | nindent 2 }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ $name }}}
    spec:
      serviceAccountName: {{ $name }}
      priorityClassName: system-cluster-critical
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: {{ $name }}}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: approver
          image: {{ quote .Values.image }}
          command: [mooring, approve]
          args:
            {{- if eq .Values.serving.mode "inventory" }}
            - --inventory=/etc/mooring/inventory.yaml
            {{- else if eq .Values.serving.mode "prefixes" }}
            - --provider-ip-prefixes={{ join "," .Values.serving.ipPrefixes | required "serving.mode=prefixes needs serving.ipPrefixes" }}
            {{- with .Values.serving.regex }}
            - {{ print "--provider-regex=" . | toJson }}
            {{- end }}
            {{- else if eq .Values.serving.mode "nodeStatus" }}
            - --trust-node-status
            {{- end }}
            {{- if .Values.machines.list }}
            - --machines=/etc/mooring/machines.yaml
            {{- end }}
            {{- if .Values.machines.ca }}
            - --machine-ca=/etc/mooring/machine-ca.crt
            {{- end }}
            - --metrics-bind-address=:8080
            {{- range .Values.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # Not a subPath, which would never be updated.
            - {name: inventory, mountPath: /etc/mooring, readOnly: true}
      volumes:
        - name: inventory
          configMap: {name: {{ $name }}}
