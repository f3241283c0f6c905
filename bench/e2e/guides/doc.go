// Package guides runs the files and commands of the manual's guides, from the pages themselves.
package guides
