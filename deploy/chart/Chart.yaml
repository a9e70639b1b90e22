apiVersion: v2
name: mooring-approver
description: Approves the serving and client CSRs of Kubernetes nodes.
type: application
version: 0.2.0
appVersion: 0.2.0
