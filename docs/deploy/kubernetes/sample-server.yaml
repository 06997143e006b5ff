# A stand-in from the gateway's own image. Replace it with your servers.
apiVersion: apps/v1
kind: Deployment
metadata: {name: wiki, namespace: mcp-servers}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: wiki}
  template:
    metadata:
      labels: {app.kubernetes.io/name: wiki}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: wiki
          image: portcullis
          command: [tini, --, python, -m, gateway.demo.over_http, --host, 0.0.0.0]
          args: [wiki, /run/secrets/wiki/token]
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: token, mountPath: /run/secrets/wiki, readOnly: true}
      volumes:
        - name: token
          secret: {secretName: wiki}
---
apiVersion: v1
kind: Service
metadata: {name: wiki, namespace: mcp-servers}
spec:
  selector: {app.kubernetes.io/name: wiki}
  ports:
    - {name: http, port: 8080, targetPort: http}
