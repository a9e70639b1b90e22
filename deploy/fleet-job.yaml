# Ten fleets of 1,000 simulated nodes each. See docs/fleet.md. Before applying, set the image and:
#   kubectl -n kube-system create secret generic mooring-fleet --from-file=kubeconfig=BOOTSTRAP-FILE
apiVersion: batch/v1
kind: Job
metadata:
  name: mooring-fleet
  namespace: kube-system
spec:
  completionMode: Indexed
  completions: 10
  parallelism: 10
  backoffLimitPerIndex: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: fleet
          image: localhost/mooring:0.2.0 # Where you have put //:image.
          command: [mooring, fleet]
          args:
            - --bootstrap-kubeconfig=/etc/mooring/kubeconfig
            - --nodes=1000
            - --name-prefix=sim$(INDEX)
            - --first-ip=2001:db8:$(INDEX)::1
            - --duration=30m
            - --output=json
          env:
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/job-completion-index']
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: bootstrap, mountPath: /etc/mooring, readOnly: true}
      volumes:
        - name: bootstrap
          secret: {secretName: mooring-fleet}
