apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
data:
  {{- include "berth.files" . | nindent 2 }}
# This line keeps the final newline of the last file above.
