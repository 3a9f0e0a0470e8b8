# kubectl apply --kustomize deploy/kubernetes. See docs/running/containers.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
  - autoscaler.yaml
  - valkey.yaml

images:
  - name: lapps
    newName: registry.example.com/lapps
    newTag: 0.1.0

# A change here renames the map, and so replaces the pods.
configMapGenerator:
  - name: lapps
    literals:
      - LAPPS_BROKER=redis://lapps-valkey:6379
      - LAPPS_NAME=app
      - LAPPS_DRAIN=20
      # Without a CPU limit, a pod would start a worker for each CPU of its machine.
      - LAPPS_WORKERS=2
      # The addresses of your ingress controller or gateway:
      # - LAPPS_TRUSTED_PROXY=10.244.0.0/16
