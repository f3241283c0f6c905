// Package packages tests what users install, outside the checkout: a build from a git URL, the archive and the .deb.
// It sees the last commit, not the working files, and builds only for this machine.
package packages
