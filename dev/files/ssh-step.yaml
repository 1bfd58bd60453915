      # EDIT: give the repository these two secrets: a key that may read the libraries' repository, and its host's line from known_hosts.
      - name: Let Cargo fetch the libraries over SSH
        env:
          KEY: ${{ secrets.SOURCE_SSH_KEY }}
          KNOWN_HOSTS: ${{ secrets.SOURCE_KNOWN_HOSTS }}
        run: |
          mkdir -p ~/.ssh
          echo "${KNOWN_HOSTS:?set the secret SOURCE_KNOWN_HOSTS}" >> ~/.ssh/known_hosts
          eval "$(ssh-agent -s)"
          echo "${KEY:?set the secret SOURCE_SSH_KEY}" | tr -d '\r' | ssh-add -
          echo "SSH_AUTH_SOCK=$SSH_AUTH_SOCK" >> "$GITHUB_ENV"
