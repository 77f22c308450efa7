# kubectl apply -k deploy/kubernetes    docs/operating.md says which secrets it needs first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: int64bot
resources: [web.yaml, worker.yaml]
images:
  - name: int64bot
    newName: registry.example.org/int64bot
    newTag: 0.1.0
