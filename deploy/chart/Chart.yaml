apiVersion: v2
name: gpujob
description: A GPU batch system with queues, gangs and topology, as one operator
type: application
version: 0.1.0
appVersion: 0.1.0
# Tested on each of 1.30 to 1.34. It needs 1.30's ValidatingAdmissionPolicy, and refuses no later version.
# The suffix admits the versions of managed clusters, such as 1.31.4-gke.1.
kubeVersion: ">=1.30.0-0"
