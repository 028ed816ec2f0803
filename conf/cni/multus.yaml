# A second interface for Kubernetes pods, in the tenant of each pod's namespace. See doc/containers.md.
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: roce
  namespace: default
spec:
  config: |
    {
      "cniVersion": "0.4.0",
      "name": "roce",
      "type": "rocegate-cni",
      "policy": "etcd://192.0.2.100:2379/policy",
      "uplink": "uplink",
      "join": ["nvme"],
      "ipam": {"type": "whereabouts", "range": "10.8.0.0/16", "exclude": ["10.8.255.0/24"]}
    }
---
apiVersion: v1
kind: Pod
metadata:
  name: trainer
  annotations:
    k8s.v1.cni.cncf.io/networks: default/roce
spec:
  containers:
    - name: trainer
      image: busybox
      command: ["sleep", "3600"]
