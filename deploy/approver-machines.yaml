# `mooring approve` for serving and client CSRs. See docs/machine-identity.md.
# Before applying, set the image and list your nodes in the inventory and in machines.yaml.
# deploy/render writes this file from deploy/chart.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "mooring-approver"
  namespace: "kube-system"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "mooring-approver"
  namespace: "kube-system"
data:
  inventory.yaml: |
    # One line for each node:
    # node-1: [10.0.0.5, node-1.example.com]
  machines.yaml: |
    # The line that `mooring enroll` prints on each machine.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "mooring-approver"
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
      - kubernetes.io/kubelet-serving
      - kubernetes.io/kube-apiserver-client-kubelet
    verbs: [approve]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "mooring-approver"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "mooring-approver"}
subjects:
  - {kind: ServiceAccount, name: "mooring-approver", namespace: "kube-system"}
---
# The kubernetes Service is in the default namespace, and so are Events about CSRs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "mooring-approver"
  namespace: default
rules:
  - apiGroups: [""]
    resources: [services]
    resourceNames: [kubernetes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "mooring-approver"
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "mooring-approver"}
subjects:
  - {kind: ServiceAccount, name: "mooring-approver", namespace: "kube-system"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "mooring-approver"
  namespace: "kube-system"
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: "mooring-approver"}
  template:
    metadata:
      labels: {app.kubernetes.io/name: "mooring-approver"}
    spec:
      serviceAccountName: "mooring-approver"
      priorityClassName: system-cluster-critical
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: "mooring-approver"}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: approver
          image: "localhost/mooring:0.2.0"
          command: [mooring, approve]
          args:
            - --inventory=/etc/mooring/inventory.yaml
            - --machines=/etc/mooring/machines.yaml
            - --metrics-bind-address=:8080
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
          configMap: {name: "mooring-approver"}
