# Values that few people would write, but that a kubelet starts with.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 010.000.0.1
healthzBindAddress: localhost
maxPods: 0x20
podsPerCore: 1e1
registerNode: no
volumeStatsAggPeriod: -1s
nodeStatusUpdateFrequency: 1m30.5s
nodeStatusReportFrequency: -1s
containerRuntimeEndpoint: unix:/run/crio/crio.sock
imageServiceEndpoint: unix://var/run/images.sock
tlsCurvePreferences: [29, 23]
memoryReservationPolicy: None
authorization:
  webhook:
    cacheAuthorizedTTL: -1s
    cacheUnauthorizedTTL: 0s
registerWithTaints:
- {key: a, effect: NoSchedule, operator: Exists}
---
maxPods: 1
