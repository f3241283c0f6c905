// Package deploy tests the Dockerfile, Compose and the Helm chart without a container engine.
//
// What they render runs unchanged: each container is a process with a network namespace, a root folder that holds
// only the image's files, and the image's user. Names resolve through its /etc/hosts. This needs Linux and root.
package deploy
