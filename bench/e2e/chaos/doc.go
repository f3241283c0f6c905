// Package chaos tests what a cluster promises when nodes join, leave, crash, freeze or lose each other.
//
// Real nodes serve a load that enters at all of them, and every call is recorded with its start
// and end. A reply states how many hits its user has, so the checker can hold each one between
// the hits that must count by then and those that may. Without a fault the two are equal,
// apart from calls in flight. Each fault widens them by just what its promise allows.
//
// The ledger tests check bills instead. Their clients reserve and settle, and keep books of what they were told. At the
// end the export must equal those books, to within the few jobs that the manual calls doubtful. A seed repeats the
// faults and the jobs, though not their timing.
//
// The short form runs with the other tests. The build tag chaos adds the slow scenarios and
// asserts the bounds on time, so it needs an idle machine. Splits need root, iproute2 and nftables;
// they happen in network namespaces, and leave the machine's own network alone.
package chaos
