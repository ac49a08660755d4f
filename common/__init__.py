"""What every folder needs: errors, notices, files and limits."""
