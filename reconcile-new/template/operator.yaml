apiVersion: v1
kind: Namespace
metadata:
  name: __name__-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "__name__"
  namespace: __name__-system
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: "__name__"}
  template:
    metadata:
      labels: {app.kubernetes.io/name: "__name__"}
    spec:
      serviceAccountName: "__name__"
      # Running reconciles get 30 seconds.
      terminationGracePeriodSeconds: 40
      containers:
        - name: operator
          image: "__name__"
          imagePullPolicy: IfNotPresent
          ports:
            - {name: probes, containerPort: 8080}
            - {name: webhooks, containerPort: 9443}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: Service
metadata:
  name: "__name__"
  namespace: __name__-system
spec:
  selector: {app.kubernetes.io/name: "__name__"}
  ports:
    - {name: webhooks, port: 443, targetPort: webhooks}
