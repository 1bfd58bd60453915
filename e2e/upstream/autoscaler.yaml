# The Autoscaler spec applies this, and waits for the Deployment. Its Pod does nothing: see runAutoscaler.
apiVersion: v1
kind: Namespace
metadata: {name: cluster-autoscaler-system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: cluster-autoscaler-system, name: cluster-autoscaler}
spec:
  selector: {matchLabels: {app: cluster-autoscaler}}
  template:
    metadata: {labels: {app: cluster-autoscaler}}
    spec:
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
      containers: [{name: cluster-autoscaler, image: example.com/cluster-autoscaler}]
