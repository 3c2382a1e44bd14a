"""Links eQTLs to other studies: colocalisation, TWAS and replication."""
