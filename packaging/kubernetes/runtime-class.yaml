# A pod with `runtimeClassName: capfence` runs each of its containers in a sandbox. Its node needs
# capfenced, and the settings in containerd.toml.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: capfence
handler: capfence
scheduling:
  nodeSelector:
    io.capfence/runtime: "true"
