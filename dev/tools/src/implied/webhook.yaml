apiVersion: v1
kind: Service
metadata:
  name: MANAGER-webhook
  namespace: NAMESPACE
  labels: {cluster.x-k8s.io/provider: PROVIDER}
spec:
  selector: {app.kubernetes.io/name: MANAGER}
  ports: [{port: 443, targetPort: webhook}]
  # A manager is ready once it has listed its objects, and an old one cannot be listed without the webhook.
  publishNotReadyAddresses: true
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: MANAGER-webhook
  namespace: NAMESPACE
  labels: {cluster.x-k8s.io/provider: PROVIDER}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: MANAGER-webhook
  namespace: NAMESPACE
  labels: {cluster.x-k8s.io/provider: PROVIDER}
spec:
  dnsNames: [MANAGER-webhook.NAMESPACE.svc]
  issuerRef: {kind: Issuer, name: MANAGER-webhook}
  secretName: MANAGER-webhook
