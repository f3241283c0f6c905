package auth

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"sync"

	"github.com/ringlimit/ringlimit/node/watch"
)

// The names that go with --requirepass and --adminpass.
const (
	DefaultName = "default"
	AdminName   = "admin"
)

// applicationRights are those of --requirepass, where somebody else is the admin.
const applicationRights = Decide | Redis | Read | ResetAnyPolicy | RefundCalendars

// Config says where credentials come from. Any part may be empty.
type Config struct {
	Passwords, AdminPasswords []string
	File                      string
}

// A digest stands for a password. Finding one in a map takes a time that tells nothing of the password itself.
type digest = [sha256.Size]byte

// A holder is whose a password is. No two names share one, so that a password alone says who is asking.
type holder struct {
	name string
	grant
}

// Users is a node's credentials. It is safe for concurrent use.
type Users struct {
	anonymous *Credential
	path      string
	file      *watch.Source[map[digest]holder] // with those of the flags; nil without a users file

	mu         sync.RWMutex // guards byPassword
	byPassword map[digest]*Credential
}

// Open reads the credentials. Call Follow to keep them in step with the file.
func Open(c Config) (u *Users, err error) {
	u = &Users{path: c.File}
	if c.File == "" {
		if len(c.Passwords) == 0 {
			u.anonymous = newCredential(DefaultName, c.defaultGrant())
		}
		u.replace(c.ofFlags())
		return u, nil
	}
	watch.AwaitStill(c.File)
	if u.file, err = watch.Open(func() (map[digest]holder, error) { return readFile(c.File, c.ofFlags()) }, c.File); err != nil {
		return nil, fmt.Errorf("%s: %w", c.File, err)
	}
	u.replace(u.file.Current())
	return u, nil
}

func (c Config) defaultGrant() grant {
	if len(c.AdminPasswords) == 0 && c.File == "" {
		return grant{rights: allRights}
	}
	return grant{rights: applicationRights}
}

func (c Config) ofFlags() map[digest]holder {
	holders := map[digest]holder{}
	for _, password := range c.AdminPasswords {
		holders[sha256.Sum256([]byte(password))] = holder{AdminName, grant{rights: allRights}}
	}
	for _, password := range c.Passwords {
		holders[sha256.Sum256([]byte(password))] = holder{DefaultName, c.defaultGrant()}
	}
	return holders
}

// Follow puts each change of the users file in force, until ctx ends.
func (u *Users) Follow(ctx context.Context, log *slog.Logger) {
	if u.file == nil {
		return
	}
	u.file.Run(ctx, func(err error) {
		if err != nil {
			log.Error("cannot read the users file again; the last good one stays in force", "file", u.path, "error", err)
			return
		}
		removed := u.replace(u.file.Current())
		log.Info("users file read again", "file", u.path, "passwords_removed", removed)
	})
}

// Stale reports whether the users file holds something other than what is in force, as it could not be read.
func (u *Users) Stale() bool { return u.file != nil && u.file.Err() != nil }

// replace gives the credentials that stay their new rights, and takes all rights from the others, which it counts.
func (u *Users) replace(holders map[digest]holder) (removed int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	next := map[digest]*Credential{}
	for password, h := range holders {
		if c := u.byPassword[password]; c != nil && c.Name == h.name {
			c.grant.Store(&h.grant)
			next[password] = c
		} else {
			next[password] = newCredential(h.name, h.grant)
		}
	}
	for password, c := range u.byPassword {
		if next[password] != c {
			left := *c.grant.Load()
			left.rights = 0
			c.grant.Store(&left)
			c.remove()
			removed++
		}
	}
	u.byPassword = next
	return removed
}

// Anonymous is the credential of a client that gives no password, or nil if one is needed.
func (u *Users) Anonymous() *Credential { return u.anonymous }

// HolderOf returns the credential that has a password, or nil.
func (u *Users) HolderOf(password string) *Credential {
	sum := sha256.Sum256([]byte(password))
	u.mu.RLock()
	defer u.mu.RUnlock()
	return u.byPassword[sum]
}

// LogIn returns the credential of a name and a password, and whether there is one.
func (u *Users) LogIn(name, password string) (*Credential, bool) {
	if c := u.HolderOf(password); c != nil && c.Name == name {
		return c, true
	}
	return u.anonymous, name == DefaultName && u.anonymous != nil
}
