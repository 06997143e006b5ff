# The host and the first path make up the policy's `public_url`. No rewrite is needed.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: portcullis, namespace: portcullis}
spec:
  tls:
    - {hosts: [tools.example.com], secretName: portcullis-tls}
  rules:
    - host: tools.example.com
      http:
        paths:
          - path: /portcullis
            pathType: Prefix
            backend: &gateway
              service: {name: portcullis, port: {name: http}}
          # OAuth clients look for metadata at the host's root (RFC 8414 and RFC 9728).
          - path: /.well-known/oauth-authorization-server/portcullis
            pathType: Prefix
            backend: *gateway
          - path: /.well-known/oauth-protected-resource/portcullis
            pathType: Prefix
            backend: *gateway
