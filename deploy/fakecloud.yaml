# The fake cloud, for trying the provider in a cluster. It starts once it has its tokens:
#   kubectl --namespace fakecloud create secret generic fakecloud-tokens --from-file=tokens=FILE
apiVersion: v1
kind: Namespace
metadata:
  name: fakecloud
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: Service
metadata:
  name: fakecloud
  namespace: fakecloud
spec:
  ipFamilyPolicy: PreferDualStack
  selector: {app.kubernetes.io/name: fakecloud}
  ports:
    - {name: api, port: 8080, targetPort: api}
---
# Load balancers take any port, so they need a name for the Pod itself. It goes in each cluster's endpoint.
apiVersion: v1
kind: Service
metadata:
  name: balancers
  namespace: fakecloud
spec:
  clusterIP: None
  ipFamilyPolicy: PreferDualStack
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: fakecloud}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fakecloud
  namespace: fakecloud
spec:
  # It keeps everything in memory: two Pods would be two clouds behind one name.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: fakecloud}
  template:
    metadata:
      labels: {app.kubernetes.io/name: fakecloud}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: fakecloud
          image: example.com/acme/fakecloud:dev
          imagePullPolicy: IfNotPresent
          command: [fakecloud]
          args:
            - serve
            # Every address of both families, or of IPv4 alone on a node with no IPv6.
            - "--listen=[::]:8080"
            - "--balancer-bind=::"
            - --balancer-host=balancers.fakecloud.svc
          # Not a flag, so that the client finds it too, under `kubectl exec`.
          env:
            - {name: FAKECLOUD_TOKEN_FILE, value: /etc/fakecloud/tokens}
          ports:
            - {name: api, containerPort: 8080}
          # No liveness probe: a restart would lose every instance.
          readinessProbe:
            httpGet: {path: /v1/health, port: api}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: tokens, mountPath: /etc/fakecloud, readOnly: true}
      volumes:
        - name: tokens
          secret: {secretName: fakecloud-tokens}
