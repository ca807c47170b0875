# One NodePool for each row of node_pools.csv that takes new pods.
# Set each nodeClassRef to your cluster's node class before you apply this file.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: slaplan-plain-b
spec:
  template:
    spec:
      nodeClassRef:
        group: karpenter.k8s.aws
        kind: EC2NodeClass
        name: default
      requirements:
      - key: node.kubernetes.io/instance-type
        operator: In
        values:
        - plain
      - key: karpenter.sh/capacity-type
        operator: In
        values:
        - on-demand
      - key: topology.kubernetes.io/zone
        operator: In
        values:
        - "b"
  limits:
    cpu: "4"
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: slaplan-fast-a
spec:
  template:
    metadata:
      labels:
        disk: ssd
    spec:
      nodeClassRef:
        group: karpenter.k8s.aws
        kind: EC2NodeClass
        name: default
      requirements:
      - key: node.kubernetes.io/instance-type
        operator: In
        values:
        - fast
      - key: karpenter.sh/capacity-type
        operator: In
        values:
        - on-demand
      - key: topology.kubernetes.io/zone
        operator: In
        values:
        - "a"
  limits:
    cpu: "4"
