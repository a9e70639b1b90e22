# Every KubeletConfiguration field that 0.1.0 uses, with a value that is not its default.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
rotateCertificates: false
serverTLSBootstrap: true
tlsCertFile: /pki/tls.crt
tlsPrivateKeyFile: /pki/tls.key
registerNode: false
registerWithTaints: [{key: a, value: b, effect: NoSchedule}]
providerID: cloud://1
enableControllerAttachDetach: false
nodeStatusUpdateFrequency: 11s
nodeStatusReportFrequency: 6m
nodeLeaseDurationSeconds: 41
nodeStatusMaxImages: 51
maxPods: 111
podsPerCore: 2
localStorageCapacityIsolation: false
kubeReserved: {cpu: 100m}
systemReserved: {memory: 1Gi}
reservedSystemCPUs: 0-1
evictionHard: {memory.available: 200Mi}
enableServer: false
address: 10.0.0.1
port: 1
readOnlyPort: 2
healthzBindAddress: 127.0.0.2
healthzPort: 3
enableDebuggingHandlers: false
tlsMinVersion: VersionTLS12
tlsCipherSuites: [TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256]
authentication:
  x509: {clientCAFile: /pki/ca.crt}
  anonymous: {enabled: true}
  webhook: {enabled: false, cacheTTL: 3m}
authorization:
  mode: AlwaysAllow
  webhook: {cacheAuthorizedTTL: 7m, cacheUnauthorizedTTL: 31s}
containerRuntimeEndpoint: unix:///run/runtime.sock
imageServiceEndpoint: unix:///run/images.sock
logging: {verbosity: 4}
