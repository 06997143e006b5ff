# Described in docs/kubernetes.md. Apply it with `kubectl apply --server-side -k .`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - namespaces.yaml
  - gateway.yaml
  - ingress.yaml
  - network.yaml
  - sample-server.yaml

images:
  - name: portcullis
    newName: registry.example.com/portcullis
    newTag: "1"

# The policy and its pins are in one ConfigMap, so that they change in one step.
configMapGenerator:
  - name: policies
    namespace: portcullis
    # Under one name, a change is reloaded and restarts no pod.
    options: {disableNameSuffixHash: true}
    # Each also stands among the `items` of the volume in gateway.yaml, which gives its path.
    files:
      - policies/policy.yaml
      - policies/pins/wiki.json
