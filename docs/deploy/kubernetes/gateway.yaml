apiVersion: apps/v1
kind: Deployment
metadata: {name: portcullis, namespace: portcullis}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: portcullis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: portcullis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The preStop's 5 seconds, then at most 10 for running calls.
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: portcullis}
      containers:
        - name: gateway
          image: portcullis
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 120
          # Not /readyz: a restart does not bring a lost database back.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            # The ingress goes on sending until it hears that the pod is leaving.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # No subPath: a file that is mounted by itself is never updated.
          volumeMounts:
            - {name: policies, mountPath: /etc/gateway/policies, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/portcullis, readOnly: true}
            - {name: scratch, mountPath: /var/lib/gateway}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: policies
          configMap:
            name: policies
            items:
              - {key: policy.yaml, path: policy.yaml}
              - {key: wiki.json, path: pins/wiki.json}
        - name: secrets
          secret: {secretName: portcullis, defaultMode: 288} # 0440
        # Caches. All that must last is in PostgreSQL.
        - name: scratch
          emptyDir: {sizeLimit: 2Gi}
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
---
apiVersion: v1
kind: Service
metadata: {name: portcullis, namespace: portcullis}
spec:
  selector: {app.kubernetes.io/name: portcullis}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: portcullis, namespace: portcullis}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: portcullis}
