apiVersion: __group__/v1
kind: "__Kind__"
metadata:
  name: sample
spec:
  message: Hello
