# Named credentials; see credentials.md in the documentation. Add each with
#   ringlimit credential NAME --can RIGHT,... | sudo tee -a /etc/ringlimit/users.yaml
# and then set RINGLIMIT_USERS in ringlimit.env. Later changes need no restart.
users:
