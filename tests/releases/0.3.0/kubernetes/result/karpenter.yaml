# One NodePool for each row of node_pools.csv that takes new pods.
# Set each nodeClassRef to your cluster's node class before you apply this file.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: slaplan-standard-2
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
        - standard-2
      - key: karpenter.sh/capacity-type
        operator: In
        values:
        - on-demand
  limits:
    cpu: "4"
